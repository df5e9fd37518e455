# The installer puts shared/editor_link.py here. This tells the type checker so.
from editor_link import *  # noqa: F403

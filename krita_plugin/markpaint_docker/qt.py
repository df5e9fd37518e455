"""The Qt binding that Krita has loaded: PyQt5 in Krita 5, PyQt6 in Krita 6. Importing the other one fails."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING or "PyQt6.QtCore" in sys.modules:
    from PyQt6 import QtCore, QtGui, QtWidgets
else:
    from PyQt5 import QtCore, QtGui, QtWidgets

Qt = QtCore.Qt

__all__ = ["Qt", "QtCore", "QtGui", "QtWidgets"]

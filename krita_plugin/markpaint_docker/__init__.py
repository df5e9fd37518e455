"""markpaint's docker for Krita 5 and 6. It runs on Krita's own Python, which may be 3.8. See docs/krita.md."""

from krita import DockWidgetFactory, DockWidgetFactoryBase, Krita

from .docker import Docker, ShortcutExtension

# Krita 6 scopes its enums.
_DOCK_POSITIONS = getattr(DockWidgetFactoryBase, "DockPosition", DockWidgetFactoryBase)

Krita.instance().addDockWidgetFactory(DockWidgetFactory("markpaint", _DOCK_POSITIONS.DockRight, Docker))
Krita.instance().addExtension(ShortcutExtension(Krita.instance()))

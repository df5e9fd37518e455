"""A fake of Krita 6's `krita` module, on PyQt6: 8-bit documents that show their topmost non-transparent pixel."""

import enum
import zipfile

import imagecodecs
import numpy as np
from PyQt6.QtCore import QByteArray, QObject, QRect, QUuid
from PyQt6.QtWidgets import QDockWidget

Canvas = InfoObject = Window = object
DockWidget, Extension = QDockWidget, QObject


def _create_stub(return_value):
    return lambda *_: return_value


class Node:
    colorModel, colorDepth, colorProfile = _create_stub("RGBA"), _create_stub("U8"), _create_stub("sRGB")
    type, visible, inheritAlpha = _create_stub("paintlayer"), _create_stub(True), _create_stub(False)
    setInheritAlpha = _create_stub(None)

    def __init__(self, name, width, height):
        self.pixels, self._children, self.name = np.zeros((height, width, 4), np.uint8), [], _create_stub(name)
        self.uniqueId, self.bounds = _create_stub(QUuid.createUuid()), _create_stub(QRect(0, 0, width, height))

    def childNodes(self):
        return self._children

    def addChildNode(self, child, above):
        self._children.append(child)

    def setPixelData(self, data, x, y, width, height):
        self.pixels[y : y + height, x : x + width] = np.frombuffer(data, np.uint8).reshape(height, width, 4)

    def projectionPixelData(self, x, y, width, height):
        projection = self.pixels
        for child in self._children:
            projection = np.where(child.pixels[..., 3:] > 0, child.pixels, projection)
        return QByteArray(projection[y : y + height, x : x + width].tobytes())


class Document:
    fileName, tryBarrierLock, selection = _create_stub(""), _create_stub(True), _create_stub(None)
    unlock = setModified = setBatchmode = setActiveNode = waitForDone = close = _create_stub(None)

    def __init__(self, width, height, name):
        self.width, self.height, self.name = _create_stub(width), _create_stub(height), _create_stub(name)
        self.rootNode = _create_stub(self.createNode("root"))
        self.rootNode().addChildNode(self.createNode("Background"), None)

    def createNode(self, name, node_type=None):
        return Node(name, self.width(), self.height())

    def activeNode(self):
        return self.rootNode().childNodes()[-1]

    def exportImage(self, path, options):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(f"{self.name()}/annotations/icc", imagecodecs.cms_profile("srgb"))


class DockWidgetFactoryBase:
    DockPosition = enum.Enum("DockPosition", ["DockRight"])


def DockWidgetFactory(name, position, widget_type):
    return widget_type


class Krita(QObject):
    _instance = None
    addExtension = _create_stub(None)

    def __init__(self):
        super().__init__()
        self.settings, self.open_documents = {}, []

    @classmethod
    def instance(cls):
        cls._instance = cls._instance or cls()
        return cls._instance

    def addDockWidgetFactory(self, factory):
        self.create_docker = factory

    def createDocument(self, width, height, name, *colour_space):
        return Document(width, height, name)

    def documents(self):
        return self.open_documents

    def activeDocument(self):
        return self.open_documents[-1] if self.open_documents else None

    def readSetting(self, group, name, default):
        return self.settings.get((group, name), default)

    def writeSetting(self, group, name, value):
        self.settings[group, name] = value

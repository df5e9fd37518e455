"""A Krita plug-in for tests: it runs the functions of `commands` on the GUI thread, as remote calls."""

import os
import threading
import traceback
from multiprocessing.connection import Client
from queue import SimpleQueue

from krita import Extension, Krita
from PyQt5.QtCore import QTimer, pyqtSignal

from . import commands


class Driver(Extension):
    call_received = pyqtSignal(object)

    def setup(self):
        self.replies = SimpleQueue()
        self.call_received.connect(self.execute_call)

    def createActions(self, window):
        self.connect_to_test()

    def connect_to_test(self):
        if any(window.qwindow().isVisible() for window in Krita.instance().windows()):
            threading.Thread(target=self.serve_calls, daemon=True).start()
        else:
            QTimer.singleShot(200, self.connect_to_test)

    def serve_calls(self):
        with Client(os.environ["TEST_SOCKET"]) as connection:
            while True:
                self.call_received.emit(connection.recv())
                connection.send(self.replies.get())

    def execute_call(self, call):
        name, arguments, options = call
        try:
            self.replies.put((getattr(commands, name)(*arguments, **options), None))
        except Exception:
            self.replies.put((None, traceback.format_exc()))


Krita.instance().addExtension(Driver(Krita.instance()))

"""The window after a job: the outcome, the remover's fills, the change at 100%, and the buttons that decide."""

import protection
from gi.repository import GdkPixbuf, GimpUi, GLib, Gtk
from gimp3_widgets import close_window, create_box, create_control, create_label, get_controls

from editor_link import Frame, Message

_MAX_PREVIEW_SIZE = 360, 240
_DETAILS_HEIGHT = 110


def _create_pixbuf(frame: Frame) -> GdkPixbuf.Pixbuf:
    (width, height), data = frame.box.size, GLib.Bytes.new(bytes(frame.data))
    return GdkPixbuf.Pixbuf.new_from_bytes(data, GdkPixbuf.Colorspace.RGB, False, 8, width, height, 3 * width)


def _create_preview(frame: Frame) -> Gtk.Image:
    scale = min(1, *(limit / side for limit, side in zip(_MAX_PREVIEW_SIZE, frame.box.size, strict=True)))
    size = (max(1, round(side * scale)) for side in frame.box.size)
    return Gtk.Image.new_from_pixbuf(_create_pixbuf(frame).scale_simple(*size, GdkPixbuf.InterpType.BILINEAR))


def _create_fills_page(result: Message, remover: str) -> Gtk.Grid:
    grid = Gtk.Grid(column_spacing=8, row_spacing=4, margin=8, halign=Gtk.Align.CENTER, valign=Gtk.Align.CENTER)
    for column, name in enumerate(("unprotected", "protected")):
        caption = get_controls()[name]
        grid.attach(_create_preview(result.frames[f"{remover}/{name}"]), column, 0, 1, 1)
        grid.attach(Gtk.Label(label=caption["label"], tooltip_text=caption["help"]), column, 1, 1, 1)
    return grid


def _centre_adjustment(adjustment: Gtk.Adjustment) -> None:
    adjustment.set_value((adjustment.get_upper() - adjustment.get_page_size()) / 2)


def _create_inspection_page(result: Message) -> Gtk.Box:
    before, after = (_create_pixbuf(result.frames[f"detail/{name}"]) for name in ("before", "after"))
    image, toggle = Gtk.Image.new_from_pixbuf(after), create_control(Gtk.CheckButton, "toggle")
    toggle.set_active(True)
    toggle.connect("toggled", lambda _: image.set_from_pixbuf(after if toggle.get_active() else before))
    scroller = Gtk.ScrolledWindow(min_content_height=_MAX_PREVIEW_SIZE[1], overlay_scrolling=False, vexpand=True)
    scroller.add(image)
    for adjustment in (scroller.get_hadjustment(), scroller.get_vadjustment()):
        adjustment.connect("changed", _centre_adjustment)
    page = create_box(scroller, toggle)
    page.set_border_width(8)
    return page


def _create_content(result: Message, notes: list[str]) -> Gtk.Box:
    body = result.body
    headline = create_label()
    headline.set_markup(f"<big><b>{GLib.markup_escape_text(body['headline'])}</b></big>")
    headline.set_properties(hexpand=True, valign=Gtk.Align.CENTER)
    icon_name = "dialog-information" if body["protected"] else "dialog-warning"
    header = create_box(Gtk.Image.new_from_icon_name(icon_name, Gtk.IconSize.DND), headline, vertical=False)
    notebook = Gtk.Notebook(scrollable=True)
    for remover in body["removers"]:
        notebook.append_page(_create_fills_page(result, remover), Gtk.Label(label=f"After removal by {remover}"))
    if "detail/after" in result.frames:
        notebook.append_page(_create_inspection_page(result), create_control(Gtk.Label, "inspect"))
    # No remover runs on an image whose mark is missing.
    notebook.set_no_show_all(not notebook.get_n_pages())
    scroller = Gtk.ScrolledWindow(hscrollbar_policy=Gtk.PolicyType.NEVER, min_content_height=_DETAILS_HEIGHT)
    scroller.add(create_label("\n".join(body["lines"])))
    details = create_control(Gtk.Expander, "details")
    details.set_properties(child=scroller, resize_toplevel=True)
    text = create_label("\n".join(filter(None, [body["advice"], body["status"], *body["notes"], *notes])))
    text.set_width_chars(80)
    content = create_box(header, notebook, text, details)
    content.set_border_width(12)
    return content


def show_result(result: Message, notes: list[str]) -> str:
    """Returns the chosen action. Closing the window keeps a protected result, and discards any other."""
    GimpUi.init(protection.PROCEDURE)
    actions: list[str] = result.body["actions"]
    dialog = GimpUi.Dialog(title="Protection result", role="markpaint-result")
    for response, action in reversed(list(enumerate(actions))):
        button = create_control(Gtk.Button, action)
        button.set_can_default(True)
        dialog.add_action_widget(button, response)
    if not actions:
        dialog.add_button("_Close", 0)
    dialog.set_default_response(0)
    dialog.get_content_area().add(_create_content(result, notes))
    GimpUi.window_set_transient(dialog)
    dialog.show_all()
    dialog.get_widget_for_response(0).grab_focus()
    choice: int = dialog.run()
    close_window(dialog)
    if 0 <= choice < len(actions):
        return actions[choice]
    return "keep" if result.body["protected"] else "discard"

import pygame
import pytest

from teamgp.render.viewer.panel import Panel


@pytest.fixture
def dummy_display(monkeypatch):
    """SDL's dummy driver, which has a real event queue and a real window surface."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield
    pygame.display.quit()


@pytest.fixture
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)


class InputDriver:
    """Drives a viewer through SDL's event queue."""

    def __init__(self, viewer):
        self.viewer = viewer
        self.update_frame(0)

    def update_frame(self, seconds):
        self.viewer.window.dispatch_events()
        self.viewer.update_frame(seconds)

    def post_event(self, event_type, **attributes):
        pygame.event.post(pygame.event.Event(event_type, **attributes))

    def advance_time(self, seconds):
        for _ in range(round(20 * seconds)):
            self.update_frame(0.05)

    def press_keys(self, *keys):
        for key in keys:
            self.post_event(pygame.KEYDOWN, key=key)
            self.post_event(pygame.KEYUP, key=key)
        self.update_frame(0)

    def click(self, pixel):
        self.post_event(pygame.MOUSEBUTTONDOWN, button=pygame.BUTTON_LEFT, pos=pixel)
        self.post_event(pygame.MOUSEBUTTONUP, button=pygame.BUTTON_LEFT, pos=pixel)
        self.update_frame(0)

    def drag(self, *pixels, button=pygame.BUTTON_LEFT):
        self.post_event(pygame.MOUSEBUTTONDOWN, button=button, pos=pixels[0])
        for pixel in pixels[1:]:
            self.post_event(pygame.MOUSEMOTION, pos=pixel)
            self.update_frame(0)
        self.post_event(pygame.MOUSEBUTTONUP, button=button, pos=pixels[-1])
        self.update_frame(0)

    def scroll_wheel(self, pixel, notches):
        self.post_event(pygame.MOUSEMOTION, pos=pixel)
        self.post_event(pygame.MOUSEWHEEL, y=notches)
        self.update_frame(0)

    def type_text(self, text):
        for character in text:
            self.post_event(pygame.KEYDOWN, key=ord(character.lower()), unicode=character)
        self.update_frame(0)

    def capture_frame(self):
        return pygame.surfarray.array3d(self.viewer.window.surface).swapaxes(0, 1)


@pytest.fixture
def make_driver(dummy_display):
    return InputDriver


@pytest.fixture
def drawn_text(monkeypatch):
    """Each text that the side panel wraps, with the bottom of its row."""
    bottoms, add_text = {}, Panel._add_text

    def record_text(panel, text, *arguments, **keywords):
        row = add_text(panel, text, *arguments, **keywords)
        bottoms[text] = row.bottom
        return row

    monkeypatch.setattr(Panel, "_add_text", record_text)
    return bottoms

"""Reading back what a plot drew."""

from itertools import combinations

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.transforms import Bbox


def artists(ax, label):
    return [artist for artist in ax.get_children() if artist.get_label() == label]


def points(ax, label):
    """The (x, y) of all lines with this label, in the order drawn."""
    return np.concatenate([line.get_xydata() for line in artists(ax, label)])


class _Recorder(RendererAgg):
    def draw_text(self, gc, x, y, s, prop, angle, ismath=False, mtext=None):
        width, height, _ = self.get_text_width_height_descent(s, prop, ismath)
        # Upright text, or text that reads upward. The renderer's y runs down.
        box = Bbox.from_bounds(x - height, y - width, height, width) if angle == 90 else None
        self.texts.append((s, ismath, box or Bbox.from_bounds(x, y - height, width, height), angle))


def texts(axes):
    """Each line of text as it is rendered: the string, whether it is set as a formula, its box and its angle."""
    figure = np.ravel(axes)[0].figure
    renderer = _Recorder(*figure.bbox.size.astype(int), figure.dpi)
    renderer.texts = []
    figure.draw(renderer)
    return renderer.texts


def clashes(axes):
    """Text that overlaps other text, or that runs off the figure."""
    page = np.ravel(axes)[0].figure.bbox.padded(3)
    boxes = [(s, box) for s, _, box, angle in texts(axes) if angle in (0, 90)]
    outside = [s for s, box in boxes if not (page.contains(*box.min) and page.contains(*box.max))]
    return outside + [(s, t) for (s, a), (t, b) in combinations(boxes, 2) if a.padded(-1).overlaps(b.padded(-1))]

"""`findings`, as a view. It has no baskets: `engine/findings/` counts and judges it."""

from rulefeed.engine.views.base import View


class FindingsView(View):
    """A factor ⇒ DFW in a course, among that course's takers, where their standing does not explain it."""

    name = "findings"
    title = "What raises the risk of DFW, beyond students' standing"
    forward = True
    among_takers = True
    min_support = 0.0
    min_confidence = 0.0
    rule_length = 2

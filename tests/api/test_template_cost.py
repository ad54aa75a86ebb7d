"""A template costs in proportion to its markers."""

import time

from tests.rules.cases import BASES, folder_of
from tests.support import read_tree, write_tree
from tokmend.analysis.jobs import AnalysisRequest, analyse
from tokmend.core.options import LintOptions


def test_ten_times_the_markers_cost_about_ten_times_as_much(tmp_path):
    def seconds(count):
        markers = "".join(f"<|mark{number}|>" for number in range(count))
        text = "{% for m in messages %}" + markers + "{{ m.role }}{{ m.content }}{% endfor %}"
        files = read_tree(BASES / "chat") | {"chat_template.jinja": text}
        folder = folder_of(write_tree(tmp_path / str(count), files))
        started = time.process_time()
        analysis = analyse(folder, AnalysisRequest(options=LintOptions()))
        assert not analysis.skipped
        return time.process_time() - started

    seconds(1)  # This one imports the rules.
    assert seconds(4000) < 30 * seconds(400)

"""What chat templates support, for a terminal."""

import json
import shlex
from collections.abc import Iterator

from typer import style

from tokmend.analysis.templates import TemplateResult, TemplateSupport
from tokmend.core.findings import Status
from tokmend.core.text import printable, quote
from tokmend.report.check_text import status_line
from tokmend.tokenizer.chat.templates import DEFAULT


def template_text(result: TemplateResult) -> str:
    if result.status is not Status.CHECKED:
        return status_line(result.target, result.status, result.reason)
    if not result.templates:
        return f"{printable(result.target)}: there is no chat template"
    blocks = ["\n".join(_lines(template)) for template in result.templates]
    addable = dict.fromkeys(name for template in result.templates for name in template.addable)
    if addable:
        command = f"tokmend edit {shlex.quote(printable(result.target))} --support NAME --diff"
        blocks.append(f"To add {', '.join(addable)}:\n  {command}")
    return "\n\n".join(blocks)


def _lines(template: TemplateSupport) -> Iterator[str]:
    name = "" if template.name == DEFAULT else f" ({printable(template.name)})"
    yield style(printable(template.file) + name, bold=True)
    if template.error:
        yield f"  {style('renders no chat', fg='red')}: {printable(template.error)}"
        return
    for feature in template.features:
        if gap := template.gaps.get(feature):
            yield f"  {style('no ', fg='red')}  {feature:<18} {printable(gap.text)}"
            yield f"{'':<26}gets  {quote(gap.actual, 160)}"
            yield f"{'':<26}wants {printable(str(gap.expected))}"
        else:
            yield f"  {style('yes', fg='green')}  {feature}"
    switches = (
        f"{name} ({', '.join(map(json.dumps, values))})"
        for name, values in template.switches.items()
    )
    yield f"  switches:          {printable(', '.join(switches)) or 'none'}"
    yield f"  reasoning markers: {printable(' '.join(template.reasoning_markers)) or 'none'}"
    yield f"  tool markers:      {printable(' '.join(template.tool_markers)) or 'none'}"

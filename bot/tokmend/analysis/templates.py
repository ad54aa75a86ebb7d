"""Say what each chat template of a folder supports, as a job for a limited worker."""

from msgspec import Struct

from tokmend.changes.operations.support import ADDITIONS
from tokmend.core.findings import Evidence, Status
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.chat.features import FEATURES, Survey
from tokmend.tokenizer.chat.rendering import chat_with
from tokmend.tokenizer.chat.replies import reply_markers, turn_finder
from tokmend.tokenizer.chat.sandbox import program
from tokmend.tokenizer.chat.templates import (
    TOOL_USE,
    ChatTemplate,
    processor_choices,
    templates_in_use,
)


class TemplateSupport(Struct, frozen=True, kw_only=True):
    """What one chat template supports."""

    # Relative to the target.
    file: str
    name: str
    features: dict[str, bool]
    # For each missing feature: a chat, what it gives and what it should give.
    gaps: dict[str, Evidence]
    # The missing features that `edit` can try to add.
    addable: tuple[str, ...]
    # The variables that change what it writes, with the values that it tells apart.
    switches: dict[str, tuple[bool | str, ...]]
    reasoning_markers: tuple[str, ...]
    tool_markers: tuple[str, ...]
    # Why it renders no chat at all.
    error: str | None = None


class TemplateResult(Struct, frozen=True, kw_only=True):
    target: str
    status: Status = Status.CHECKED
    # Why the status is not `checked`.
    reason: str | None = None
    templates: tuple[TemplateSupport, ...] = ()


def survey_templates(folder: Folder, options: LintOptions) -> list[TemplateSupport]:
    """Describe the templates that a tokenizer takes, and a processor's if that is another."""
    bundle = Bundle(folder, options)
    try:
        templates = list(templates_in_use(bundle).values())
        for choice in processor_choices(bundle):
            if all(choice.text != template.text for template in templates):
                templates.append(choice)
        return [_survey(bundle, template) for template in templates]
    except UnreadableError as error:
        raise NotCheckedError(Status.ERROR, str(error)) from None


def _survey(bundle: Bundle, template: ChatTemplate) -> TemplateSupport:
    renew_allowance()
    renderer = chat_with(bundle, template).renderer
    finder = turn_finder(bundle, renderer)
    survey = Survey(finder, with_tools=template.name == TOOL_USE)
    gaps = {str(feature): gap for feature in FEATURES if (gap := survey.gap(feature))}
    markers, failure = reply_markers(bundle, finder), program(template.text).failure
    return TemplateSupport(
        file=bundle.folder.path_of(template.file),
        name=template.name,
        features={str(feature): feature not in gaps for feature in FEATURES},
        gaps=gaps,
        addable=() if failure else tuple(name for name in gaps if name in ADDITIONS),
        switches=renderer.switches,
        reasoning_markers=markers.reasoning,
        tool_markers=markers.tool_calls,
        error=failure.reason if failure else None,
    )

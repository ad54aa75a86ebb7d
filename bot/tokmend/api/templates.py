"""Ask what a target's chat templates support."""

from tokmend.analysis.templates import TemplateResult, survey_templates
from tokmend.core.arguments import StrPath
from tokmend.core.findings import Status
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError
from tokmend.settings import settings_for
from tokmend.targets.live import Target, as_target, name_of
from tokmend.targets.session import open_session


def template(target: Target, *, config: StrPath | None = None) -> TemplateResult:
    """Return the features, switches and markers of each chat template in a folder, file or repo.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """
    target = as_target(target)
    typed = name_of(target)
    try:
        with open_session(settings_for(target, config)) as session:
            snapshot = session.read(target)
            folders = snapshot.folders
            if snapshot.only_file in snapshot.model_files:
                folders = tuple(folder for folder in folders if folder.prefix == snapshot.only_file)
            by_folder = session.map(survey_templates, folders, LintOptions())
    except NotCheckedError as error:
        return TemplateResult(target=typed, status=error.status, reason=str(error))
    if not folders:
        return TemplateResult(
            target=typed, status=Status.NO_TOKENIZER, reason="there is no tokenizer"
        )
    return TemplateResult(
        target=typed, templates=tuple(found for surveyed in by_folder for found in surveyed)
    )

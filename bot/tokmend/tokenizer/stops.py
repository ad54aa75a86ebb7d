"""The tokens on which generation stops, in every place that names them."""

import json
import re
from collections.abc import Iterator

from tokmend.core.errors import RefusedError
from tokmend.core.folders import GENERATION_CONFIG, MODEL_CONFIG
from tokmend.jsonedit.edits import AppendItem, Edit, SetValue, WriteFile
from tokmend.jsonedit.pointers import is_id
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.config_ids import IdSetting, id_settings
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.model_config import is_adapter, may_draw_on, own_config
from tokmend.tokenizer.tokens import roles_in, token_table

_NOT_TEXT = re.compile("vision|visual|audio|speech|talker|codec|wav|encoder")
STOP_KEY = "eos_token_id"
INHERITED_NOTE = (
    "transformers gives an adapter its base's generation config: pass this one to `generate`, "
    "from `GenerationConfig.from_pretrained`"
)


def stop_settings(bundle: Bundle) -> list[IdSetting]:
    """The stop lists, beginning with the one that generation goes by."""
    main = main_format(bundle)
    if own := main.stop_list():
        return [IdSetting(main.file, own[0], tuple(own[1]), is_list=True)]
    found = id_settings(bundle, "eos")
    if not bundle.generation_config.exists and is_adapter(bundle) and bundle.base:
        for first in stop_settings(bundle.base)[:1]:
            source = f"the base's {first.file}"
            found.insert(0, IdSetting(GENERATION_CONFIG, (STOP_KEY,), first.ids, True, source))
    if _leaves_it_to_a_sub_model(bundle, found):
        return found or list(filter(None, [_sub_model_setting(bundle)]))
    # `generate` does not look into config.json when it has a file of its own.
    if bundle.generation_config.exists and not (found and found[0].file == GENERATION_CONFIG):
        value = bundle.generation_config.get(STOP_KEY)
        found.insert(0, IdSetting(GENERATION_CONFIG, (STOP_KEY,), (), isinstance(value, list)))
    return found


def _leaves_it_to_a_sub_model(bundle: Bundle, found: list[IdSetting]) -> bool:
    """Tell whether a part of the model generates, and so ignores generation_config.json."""
    config = own_config(bundle)
    if not config.readable or any(len(setting.path) == 1 for setting in found):
        return False
    if found:
        # transformers' own models with a `text_config` generate as a whole.
        return found[0].path[0] != "text_config" or config.has("auto_map")
    return config.has("thinker_config") or _sub_model_setting(bundle) is not None


def _sub_model_setting(bundle: Bundle) -> IdSetting | None:
    """Return the stop list of the part that writes text, in a model of several that generate."""
    config = own_config(bundle)
    for section in config.keys(matching=r"\w+_config") if config.readable else ():
        for path in ((section, STOP_KEY), (section, "text_config", STOP_KEY)):
            value = config.get(*path)
            ids = tuple(value) if isinstance(value, list) else (value,)
            if ids and all(map(is_id, ids)) and not _NOT_TEXT.search(section):
                return IdSetting(config.name, path, ids, isinstance(value, list))
    return None


def eos_id(bundle: Bundle) -> int | None:
    token = effective_roles(bundle).get("eos_token")
    return token_table(bundle).id_of(token) if token else None


def stop_ids(bundle: Bundle) -> set[int]:
    """The ids on which some reader stops."""
    listed = {stop for setting in stop_settings(bundle) for stop in setting.ids}
    return listed if (eos := eos_id(bundle)) is None else {*listed, eos}


def stop_edit(bundle: Bundle, setting: IdSetting, token_id: int) -> Edit:
    """Add an id to one stop list."""
    if setting.file == (main := main_format(bundle)).file:
        return main.stop_edit(token_id)
    if setting.inherited_from and bundle.base:
        inherited = bundle.base.generation_config
        if not may_draw_on(bundle, inherited):
            raise RefusedError("the stop list is that of a private or gated base")
        content = inherited.data | {STOP_KEY: [*setting.ids, token_id]}
        return WriteFile(GENERATION_CONFIG, f"{json.dumps(content, indent=2)}\n".encode())
    if setting.file not in (GENERATION_CONFIG, MODEL_CONFIG):
        raise RefusedError(f"{setting.file} cannot list another stop token")
    value = bundle.json(setting.file).get(*setting.path)
    if value and not setting.ids:
        raise RefusedError(f"{STOP_KEY} in {setting.file} is neither an id nor a list of ids")
    if setting.is_list:
        return AppendItem(setting.file, setting.path, token_id)
    return SetValue(setting.file, setting.path, [*setting.ids, token_id])


def role_edits(bundle: Bundle, role: str, token: str) -> Iterator[Edit]:
    """Give a role such as `eos_token` to a token, in each file that names roles."""
    config = bundle.tokenizer_config
    for file in (config, bundle.special_tokens_map):
        if entry := roles_in(file).get(role):
            if entry.content != token:
                yield SetValue(file.name, entry.content_path, token)
        elif file is config:
            yield SetValue(file.name, (role,), token)

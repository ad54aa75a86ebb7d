"""Rename the pieces of sentencepiece models."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from tokmend.changes.operations.rename.plan import Plan
from tokmend.changes.operations.tables import vocabularies
from tokmend.core.folders import is_sentencepiece
from tokmend.core.patches import Change
from tokmend.core.text import quote
from tokmend.jsonedit.edits import WriteFile
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_model

_ROLE_FIELDS = ("unk_piece", "bos_piece", "eos_piece", "pad_piece")


def model_edits(bundle: Bundle, plan: Plan) -> Iterator[WriteFile]:
    for table in vocabularies(bundle):
        held = [old for old in plan.names if old in table.ids]
        if not held or not is_sentencepiece(table.file):
            continue
        model: Any = deepcopy(sentencepiece_model(bundle, table.file))
        spec, changes = model.trainer_spec, []
        roles = {getattr(spec, field): field for field in _ROLE_FIELDS}
        for symbols in (spec.control_symbols, spec.user_defined_symbols):
            symbols[:] = [plan.names.get(symbol, symbol) for symbol in symbols]
        for old in held:
            piece = model.pieces[table.ids[old]]
            before = _shown(piece)
            piece.piece = plan.names[old]
            if old in roles:
                setattr(spec, roles[old], piece.piece)
            elif piece.type == piece.NORMAL or old in plan.unregistered:
                _make_matchable(spec, piece)
            place = f"piece {table.ids[old]}"
            changes.append(Change(bundle.folder.path_of(table.file), place, before, _shown(piece)))
        yield WriteFile(table.file, model.SerializeToString(), tuple(changes))


def _make_matchable(spec: Any, piece: Any) -> None:
    """Only a user-defined piece is sure to be found whole in a text."""
    if piece.type in (piece.USER_DEFINED, piece.UNKNOWN):
        return
    piece.type = piece.USER_DEFINED
    if piece.piece in spec.control_symbols:
        spec.control_symbols.remove(piece.piece)
    spec.user_defined_symbols.append(piece.piece)


def _shown(piece: Any) -> str:
    return f"{quote(piece.piece, 200)} ({piece.Type.Name(piece.type)})"

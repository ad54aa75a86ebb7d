"""What follows when the id of an added token is in doubt."""

# These would bend the model's configs to an id that the cure changes again.
RULES_ON_IDS = (
    "config-token-id-mismatch",
    "media-token-id-mismatch",
    "turn-end-not-stop-token",
    "whisper-table-mismatch",
)

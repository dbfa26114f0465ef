"""What both families' repairs of weakly labelled clips without a tag share."""

from typing import Any


def drop_empty_tags(dataset: Any) -> None:
    """The hosts split a clip's cell at its commas, so an empty cell gives one empty tag."""
    for clips in vars(dataset).values():
        for clip in clips.values() if isinstance(clips, dict) else ():
            if isinstance(clip, dict) and clip.get("events") == [""]:
                clip["events"] = []

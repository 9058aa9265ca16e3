"""Where a later attempt takes over from a block that counts provisionally and has never ended."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from bigdl_tb.format.records import Record
from bigdl_tb.run.combine import Block, Slot

# Attempts are remembered only for a block that is read after its successor.
_MAX_ATTEMPTS = 8
_MAX_SLOTS = 10_000


@dataclass(slots=True)
class _History:
    open: set[Block] = field(default_factory=set)
    first_steps: dict[tuple[float, int], dict[str, int]] = field(default_factory=dict)


class Retries:
    """A retry may end sooner than the killed attempt did, whose further steps must not stay.

    The steps below the retry's first do stay, since it may have resumed from a checkpoint.
    """

    def __init__(self) -> None:
        self._slots: OrderedDict[tuple[str, Slot], _History] = OrderedDict()

    def add(self, block: Block, record: Record) -> list[tuple[Block, str]]:
        """The blocks and tags whose `replaced_from` this record has lowered."""
        key = record.summary, block.slot
        history = self._slots[key] = self._slots.pop(key, _History())
        if len(self._slots) > _MAX_SLOTS:
            self._slots.popitem(last=False)
        first_steps = history.first_steps.setdefault(block.attempt, {})
        for tag, step, *_ in record.values:
            first_steps[tag] = min(step, first_steps.get(tag, step))
        (history.open.add if record.state == "open" else history.open.discard)(block)
        lowered = [(each, tag) for each in history.open for tag in _replace(each, history)]
        if len(history.first_steps) > _MAX_ATTEMPTS:
            del history.first_steps[next(iter(history.first_steps))]
        return lowered


def _replace(block: Block, history: _History) -> Iterator[str]:
    for attempt, first_steps in history.first_steps.items():
        if attempt > block.attempt:
            for tag, step in first_steps.items():
                if step < block.replaced_from.get(tag, step + 1):
                    block.replaced_from[tag] = step
                    yield tag

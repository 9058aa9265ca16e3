"""How far each slot has come, for steps that settle once all their `parts` have passed them."""

from dataclasses import dataclass, field

from bigdl_tb.format.records import Record
from bigdl_tb.run.combine import Block, Part, Slot, Stage

# A slot that is this much past a point, and has never logged its tag, is taken not to log it.
_SILENCE_SECONDS = 1.0


@dataclass(slots=True)
class _SlotProgress:
    attempt: tuple[float, int]
    stage: Stage | None
    time: float = 0.0
    open_blocks: set[str] = field(default_factory=set)
    failed: bool = False
    steps: dict[str, int] = field(default_factory=dict)  # the highest, by tag


class Progress:
    """For one summary. Only a slot's latest attempt matters: a retry starts from nothing."""

    def __init__(self) -> None:
        self._slots: dict[Slot, _SlotProgress] = {}

    def add(self, block: Block, record: Record) -> None:
        slot = self._slots.get(block.slot)
        if slot is None or slot.attempt < block.attempt:
            slot = self._slots[block.slot] = _SlotProgress(block.attempt, block.stage)
        elif slot.attempt > block.attempt:
            return
        slot.time = max(slot.time, record.time)
        slot.failed = record.state == "failed"
        (slot.open_blocks.add if record.state == "open" else slot.open_blocks.discard)(record.block)
        for tag, step, *_ in record.values:
            slot.steps[tag] = max(step, slot.steps.get(tag, step))

    def all_passed(self, tag: str, step: int, parts: list[Part], stage: Stage | None) -> bool:
        needed = max(part.block.parts or 0 for part in parts)
        if not needed or len(self._slots) < needed:
            return False
        logged = max(part.time for part in parts)
        datasets = {part.block.slot[0] for part in parts}
        # A slot that was cut short here does log this tag, so its retry's silence proves nothing.
        cut_short = {part.block.slot for part in parts if part.block.state in ("open", "failed")}
        cut_short -= {part.block.slot for part in parts if part.block.state in ("ok", "closed")}
        passed = {
            name
            for name, slot in self._slots.items()
            if name[0] in datasets
            and (tag in slot.steps or name not in cut_short)
            and _passed(slot, tag, step, stage, logged)
        }
        return len(passed) >= needed and all(part.block.slot in passed for part in parts)


def _passed(slot: _SlotProgress, tag: str, step: int, stage: Stage | None, logged: float) -> bool:
    reached = slot.steps.get(tag)
    if slot.failed or (stage and slot.stage and slot.stage < stage):
        return False
    if reached is not None and reached > step:
        return True
    if not slot.open_blocks and (reached == step or (stage and slot.stage and reached is None)):
        return True
    return reached is None and slot.time > logged + _SILENCE_SECONDS

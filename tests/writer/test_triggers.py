import pytest

import bigdl_tb as tb


def fired(trigger, steps=range(1, 10)):
    return [s for s in steps if trigger(step=s, epoch=1 + s // 3, loss=10 - s, score=s)]


@pytest.mark.parametrize(
    ("trigger", "steps"),
    [
        (tb.EveryEpoch(), [3, 6, 9]),
        (tb.SeveralIteration(4), [4, 8]),
        (tb.MaxEpoch(2), [6, 7, 8, 9]),
        (tb.MaxIteration(7), [8, 9]),
        (tb.MinLoss(3), [8, 9]),
        (tb.MaxScore(8), [9]),
        (tb.TriggerAnd(tb.SeveralIteration(2), tb.EveryEpoch()), [6]),
        (tb.TriggerOr(tb.SeveralIteration(2), tb.EveryEpoch()), [2, 3, 4, 6, 8, 9]),
    ],
)
def test_when_each_fires(trigger, steps):
    assert fired(trigger) == steps


def test_a_shared_every_epoch_fires_for_each_user():
    assert fired(tb.EveryEpoch(), [1, 1, 2, 2, 3, 3, 4, 4]) == [3, 3]


def test_no_loss_or_score_yet():
    assert tb.MinLoss(1)(step=1) is False
    assert tb.MaxScore(0)(step=1) is False


def test_misuse():
    with pytest.raises(ValueError, match="interval"):
        tb.SeveralIteration(0)
    with pytest.raises(ValueError, match="epoch="):
        tb.EveryEpoch()(step=1)
    with pytest.raises(TypeError, match="trigger"):
        tb.TriggerOr(tb.EveryEpoch)


def test_a_summary_holds_triggers_but_never_consults_them(tmp_path):
    with tb.TrainSummary(tmp_path, "app") as summary:
        assert fired(summary.get_summary_trigger("Loss")) == list(range(1, 10))
        assert summary.get_summary_trigger("Parameters") is None
        summary.set_summary_trigger("loss ", tb.SeveralIteration(5))
        assert fired(summary.get_summary_trigger("Loss")) == [5]
        summary.add_scalar("Loss", 1, 1)
        assert len(summary.read_scalar("Loss")) == 1
    assert fired(tb.TrainSummary(tmp_path, "other").get_summary_trigger("Loss"))[0] == 1

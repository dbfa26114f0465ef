import pytest
import torch

from tests.support.toy import assert_same_loss, impulses, random_host, random_predictions, runner_of


def obvious_loss(host, audio, student, targets):
    """Row by row. Each original is an impulse at its row number, which shows how its views were made."""
    geometry = host.geometry
    mixed, warped, start = [], [], 0
    for group in host.groups:
        for n in range(group.size):
            original, mix, warp = (start + view * group.size + n for view in range(3))
            sources = [start + int(row) - group.start for row in audio[mix].nonzero()]
            loss = 0
            for scores, of_sources in ((student.clips, targets.clips), (student.frames, targets.frames)):
                stack = of_sources[sources].detach()
                on, off = (stack > 0.95).any(0), (stack < 0.05).all(0)
                error = ((scores[mix][on] - 1) ** 2).sum() + (scores[mix][off] ** 2).sum()
                loss = loss + error / scores[mix].numel()
            mixed.append(loss)

            shift_s = int(audio[warp].argmax() - audio[original].argmax()) / geometry.sample_rate
            shift = round(shift_s * geometry.sample_rate / (geometry.hop_length * geometry.pooling))
            frames = targets.frames[original]
            rolled = torch.cat([frames[:, -shift:], frames[:, :-shift]], 1)
            warped.append(
                ((student.clips[warp] - targets.clips[original]) ** 2).mean()
                + ((student.frames[warp] - rolled) ** 2).mean()
            )
        start += 3 * group.size
    return (torch.stack(mixed).mean() + torch.stack(warped).mean()) / 2


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("ramp", "weight"), [("host", 2 * 0.5), ("linear", 2 * 0.25)])
@pytest.mark.parametrize("name", ["self_consistency", "teacher_consistency"])
def test_loss_and_gradients_equal_the_obvious_version(name, ramp, weight, seed, device):
    host = random_host(seed)
    runner = runner_of(
        host, f"hard_mixup,random_warp,{name}", "random_warp.methods=time_shift", f"{name}.ramp={ramp}"
    )
    batch = runner.prepare(impulses(host, device)).batch
    student, teacher = random_predictions(batch, seed), random_predictions(batch, seed + 100)

    ours = sum(runner.finish(student, teacher).values())
    targets = student if name == "self_consistency" else teacher.detach()
    assert_same_loss(ours, weight * obvious_loss(host, batch.audio, student, targets), student, teacher)

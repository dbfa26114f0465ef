import numpy as np
import pytest
import torch

from desed_plugins.core.stacking import Predictions
from tests.support.toy import batch_of, random_activity, random_host, runner_of


def obvious_loss(host, audio, frames, clips):
    """Row by row. Each original is an impulse at its row number, which shows how its views were made."""
    geometry = host.geometry
    mixed, warped, start = [], [], 0
    for group in host.groups:
        for n in range(group.size):
            original, mix, warp = (start + view * group.size + n for view in range(3))
            sources = [start + int(row) - group.start for row in audio[mix].nonzero()]
            loss = 0
            for scores in (clips, frames):
                stack = scores[sources].detach()
                on, off = (stack > 0.95).any(0), (stack < 0.05).all(0)
                error = ((scores[mix][on] - 1) ** 2).sum() + (scores[mix][off] ** 2).sum()
                loss = loss + error / scores[mix].numel()
            mixed.append(loss)

            shift_s = int(audio[warp].argmax() - audio[original].argmax()) / geometry.sample_rate
            shift = round(shift_s * geometry.sample_rate / (geometry.hop_length * geometry.pooling))
            rolled = torch.cat([frames[original, :, -shift:], frames[original, :, :-shift]], 1)
            warped.append(
                ((clips[warp] - clips[original]) ** 2).mean() + ((frames[warp] - rolled) ** 2).mean()
            )
        start += 3 * group.size
    return (torch.stack(mixed).mean() + torch.stack(warped).mean()) / 2


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("ramp", "weight"), [("host", 2 * 0.5), ("linear", 2 * 0.25)])
def test_loss_and_gradients_equal_the_obvious_version(ramp, weight, seed, device):
    host = random_host(seed)
    activity = random_activity(host, np.random.default_rng(seed))
    runner = runner_of(host, "rct", "random_warp.methods=time_shift", f"self_consistency.ramp={ramp}")
    stacked = runner.prepare(
        batch_of(host, torch.eye(len(activity), host.geometry.n_samples), activity, device)
    )
    torch.manual_seed(seed)
    frames = (5 * torch.randn(stacked.batch.labels.shape)).sigmoid().to(device).requires_grad_()
    clips = (5 * torch.randn(frames.shape[:2])).sigmoid().to(device).requires_grad_()

    ours = sum(runner.finish(Predictions(frames, clips)).values())
    expected = weight * obvious_loss(host, stacked.batch.audio, frames, clips)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        torch.autograd.grad(ours, [frames, clips]),
        torch.autograd.grad(expected, [frames, clips]),
        atol=1e-8,
        rtol=1e-4,
    )

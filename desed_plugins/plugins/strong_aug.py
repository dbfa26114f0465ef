from pydantic import Field
from torch import Tensor

from desed_plugins.core.batch import Batch
from desed_plugins.core.hooks import hookimpl
from desed_plugins.core.host import Host
from desed_plugins.core.step import Step
from desed_plugins.core.views import map_targets
from desed_plugins.plugins.copy_paste import CopyPaste
from desed_plugins.plugins.partners import check_partners, draw_blend
from desed_plugins.plugins.spec_augment import SpecAugment


class StrongAug(CopyPaste, SpecAugment):
    """The BDS paper's StrongAug: MixUp, CopyPaste and SpecAugment, in place of the host's mixup."""

    replaces_mixup = True

    alpha: float = Field(0.2, gt=0, description="Each group's MixUp share is drawn from Beta(alpha, alpha).")

    @hookimpl
    def setup(self, host: Host) -> None:
        check_partners("strong_aug", host)

    @hookimpl
    def edit_features(self, batch: Batch, step: Step) -> None:
        if self.draws_its_turn(step):
            assert batch.features is not None
            if not step.views_follow:
                self.combine(batch, batch.features, step.host.geometry.pooling, step)
            self.mask(batch, step)

    def combine(self, batch: Batch, sound: Tensor, label_frame_length: int, step: Step) -> None:
        for group in batch.groups:
            blend = draw_blend(batch, group, step, self.alpha)
            sound[group.rows] = blend.clips(sound[group.rows])
            map_targets(batch, group, blend)
        super().combine(batch, sound, label_frame_length, step)

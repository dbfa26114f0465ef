# The plugins, the tested model and the post-processing were chosen on the validation set.
title: The preset, with its post-processing
paper: esc10
host: embedded
config: esc10
plugins: [rct, bds, temperature, csebbs]
set: {csebbs.tune: true}
tested_model: teacher
tested_epoch: last
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.275, psds2: 0.389}
  mismatched: {psds1: 0.241, psds2: 0.418}

# The paper names four ways to vary RCT, but not its eleven models, the lower weight or the filters' lengths.
# These are the twelve combinations less RCT itself, and the lengths are tuned on the synthetic validation set.
title: Eleven variants of RCT averaged, with temperature and median filters
paper: rct
host: dcase2021
config: rct
plugins: [rct, temperature, median_filter]
set: {temperature.value: 2.1, median_filter.tune: true}
sweep:
  random_warp.methods:
    - &usual [time_shift, time_mask, pitch_shift]
    - [time_shift, frequency_mask, pitch_shift]
    - [time_shift, time_mask, pitch_shift, filter_augment]
  random_warp.max_chained: [1, 2]
  training.const_max: [2, 1]
exclude:
  - {random_warp.methods: *usual, random_warp.max_chained: 1, training.const_max: 2}
average: true
seeds: [1]
test_sets: [validation]
reconstruction: true
reported:
  validation: {psds1: 0.440, psds2: 0.671}

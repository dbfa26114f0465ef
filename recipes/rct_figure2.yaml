# The paper does not say what else was on.
title: Each warp alone, by its largest magnitude
paper: rct
host: dcase2021
config: rct
plugins: [random_warp]
sweep:
  random_warp.methods: [time_shift, time_mask, pitch_shift]
  random_warp.d_max: [1, 2, 3, 4, 5, 6, 7, 8, 9]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: true

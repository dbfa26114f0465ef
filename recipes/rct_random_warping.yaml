title: Hard mixup and random warping
paper: rct
host: dcase2021
config: rct
plugins: [hard_mixup, random_warp]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: false
reported:
  validation: {psds1: 0.381, psds2: 0.585}

title: RCT's views, with the teacher's targets
paper: rct
host: dcase2021
config: rct
plugins: [hard_mixup, random_warp, teacher_consistency]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: true
reported:
  validation: {psds1: 0.380, psds2: 0.592}

# The values are ours, around the paper's choice.
title: StrongAug and BDS, by BDS's threshold
paper: bds
host: dcase2022
config: bds
plugins: [strong_aug, bds]
sweep:
  bds.threshold: [0.2, 0.3, 0.4, 0.5, 0.6]
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
test_sets: [validation, public_eval, mismatch]
allow_leak: true  # DESED's unlabelled set has one clip of public_eval.
reconstruction: true

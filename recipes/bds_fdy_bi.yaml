title: FDY-SED and Bi-BDS
paper: bds
host: fdy_sed
config: fdy_sed
plugins: [bi_bds]
tested_epoch: last  # The released script saves the last epoch as its best.
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
test_sets: [public_eval, mismatch]
allow_leak: true  # DESED's unlabelled set has one clip of public_eval.
reconstruction: false
reported:
  public_eval: {psds1: 0.4431, psds2: 0.6749, marks: ["*", "*"]}
  mismatch: {psds1: 0.1640, psds2: 0.2789, marks: ["*", "*"]}

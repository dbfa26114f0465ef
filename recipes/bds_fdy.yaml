title: FDY-SED and BDS
paper: bds
host: fdy_sed
config: fdy_sed
plugins: [bds]
tested_epoch: last  # The released script saves the last epoch as its best.
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
test_sets: [public_eval, mismatch]
allow_leak: true  # DESED's unlabelled set has one clip of public_eval.
reconstruction: false
reported:
  public_eval: {psds1: 0.4491, psds2: 0.6686, marks: ["*", "*"]}
  mismatch: {psds1: 0.1386, psds2: 0.2154}

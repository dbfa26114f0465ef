title: BDS in both directions
paper: bds
host: dcase2022
config: bds
plugins: [bi_bds]
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
test_sets: [public_eval, mismatch]
allow_leak: true  # DESED's unlabelled set has one clip of public_eval.
reconstruction: false
reported:
  public_eval: {psds1: 0.3647, psds2: 0.5552, marks: ["*†", ""]}
  mismatch: {psds1: 0.2509, psds2: 0.4228, marks: ["*", "*"]}

title: Hard mixup
paper: rct
host: dcase2021
config: rct
plugins: [hard_mixup]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: false
reported:
  validation: {psds1: 0.364, psds2: 0.574}

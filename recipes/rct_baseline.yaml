title: The 2021 baseline, without mixup
paper: rct
host: dcase2021
config: rct
plugins: []
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: false
reported:
  validation: {psds1: 0.347, psds2: 0.537}

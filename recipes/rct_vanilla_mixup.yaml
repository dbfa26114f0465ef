title: Vanilla mixup
paper: rct
host: dcase2021
config: rct
plugins: [vanilla_mixup]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: true
reported:
  validation: {psds1: 0.349, psds2: 0.579}

title: ICT and SCT
paper: rct
host: dcase2021
config: rct
plugins: [ict, sct]
seeds: [1, 2, 3]
test_sets: [validation]
reconstruction: true
reported:
  validation: {psds1: 0.370, psds2: 0.587}

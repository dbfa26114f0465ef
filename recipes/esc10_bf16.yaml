title: The baseline in bfloat16
paper: esc10
host: embedded
config: esc10
plugins: []
set: {fast.bf16: true}
seeds: [1, 2, 3]
test_sets: [matched, mismatched]
reconstruction: false
reported:
  matched: {psds1: 0.138, psds2: 0.369}
  mismatched: {psds1: 0.126, psds2: 0.358}

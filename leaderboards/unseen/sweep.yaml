# The UniSO models of ../main on three tasks that they never saw: zero-shot, and few-shot (the variant `full`).
tasks: [robotpush, rover, lunarlander]
variants: [zero-shot, full]
seeds: 4
methods:
  - name: uniso-t
    train_on: &main [branin, tfbind8, tfbind10, superconductor, gtopx2, gtopx3, gtopx4, gtopx6]
  - {name: uniso-n, train_on: *main}
  - scout
  - random

# The models of ../sweep.yaml on three tasks that they never saw: zero-shot, and few-shot (the variant `full`).
tasks: [robotpush, rover, lunarlander]
variants: [zero-shot, full]
seeds: 3
methods:
  - name: uniso-t
    train_on: &seven [tfbind8, tfbind10, superconductor, gtopx2, gtopx3, gtopx4, gtopx6]
  - {name: uniso-n, train_on: *seven}
  - random

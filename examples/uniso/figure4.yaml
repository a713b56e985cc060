# UniSO's Figure 4: zero-shot, and few-shot (the variant `full`) on three new tasks.
tasks: [robotpush, rover, lunarlander]
variants: [zero-shot, full]
preset: paper
methods:
  - name: uniso-t
    train_on: &nine [ant, dkitty, superconductor, tfbind8, tfbind10, gtopx2, gtopx3, gtopx4, gtopx6]
  - {name: uniso-n, train_on: *nine}

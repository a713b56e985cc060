# UniSO's Table 14, other parts: zero-shot, and few-shot (the variant `full`) on three new tasks.
# With the --store of table14.yaml, it uses the fits of that sweep.
tasks: [robotpush, rover, lunarlander]
variants: [zero-shot, full]
preset: paper
methods:
  - name: uniso-t
    label: UniSO-T
    set: {searcher: ea, metadata_fields: [name, description, objective]}
    train_on: &nine [ant, dkitty, superconductor, tfbind8, tfbind10, gtopx2, gtopx3, gtopx4, gtopx6]
  - name: uniso-t
    label: w/o name
    set: {searcher: ea, metadata_fields: [description, objective]}
    train_on: *nine
  - name: uniso-t
    label: w/o description
    set: {searcher: ea, metadata_fields: [name, objective]}
    train_on: *nine
  - name: uniso-t
    label: w/o objective
    set: {searcher: ea, metadata_fields: [name, description]}
    train_on: *nine
  - name: uniso-t
    label: w/o metadata
    set: {searcher: ea, metadata_fields: []}
    train_on: *nine

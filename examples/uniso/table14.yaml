# UniSO's Table 14, first part: each field of the metadata, on the tasks of the fit.
tasks: [ant, dkitty, superconductor, tfbind8, tfbind10, gtopx2, gtopx3, gtopx4, gtopx6]
preset: paper
methods:
  - name: uniso-t
    label: UniSO-T
    set: {searcher: ea, metadata_fields: [name, description, objective]}
  - name: uniso-t
    label: w/o name
    set: {searcher: ea, metadata_fields: [description, objective]}
  - name: uniso-t
    label: w/o description
    set: {searcher: ea, metadata_fields: [name, objective]}
  - name: uniso-t
    label: w/o objective
    set: {searcher: ea, metadata_fields: [name, description]}
  - name: uniso-t
    label: w/o metadata
    set: {searcher: ea, metadata_fields: []}

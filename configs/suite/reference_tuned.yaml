# Those of our tuned rows: the first fold of each UCI table in `reference`. Bundled.
datasets:
  - {dataset: uci, id: german, split: &first {kind: cv, folds: 3, only: [0]}}
  - {dataset: uci, id: hypothyroid, split: *first}
  - {dataset: uci, id: mammographic, split: *first}
  - {dataset: uci, id: crx, split: *first}
  - {dataset: uci, id: ionosphere, split: *first}
  - {dataset: uci, id: maternal_health_risk, split: *first}
  - {dataset: uci, id: splice, split: *first}
  - {dataset: uci, id: segment, split: *first}
  - {dataset: uci, id: contraceptive, split: *first}
  - {dataset: uci, id: vehicle, split: *first}
  - {dataset: uci, id: abalone, split: *first}
  - {dataset: uci, id: airfoil, split: *first}
  - {dataset: uci, id: concrete, split: *first}
  - {dataset: uci, id: qsar_fish_toxicity, split: *first}
  - {dataset: uci, id: real_estate_valuation, split: *first}
  - {dataset: uci, id: wine_quality, split: *first}

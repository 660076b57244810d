# Those of our leaderboard: three folds of each table of `uci`, and Adult's own split. Bundled.
datasets:
  - {dataset: uci, id: german, split: &thirds {kind: cv, folds: 3}}
  - {dataset: uci, id: hypothyroid, split: *thirds}
  - {dataset: uci, id: mammographic, split: *thirds}
  - {dataset: uci, id: crx, split: *thirds}
  - {dataset: uci, id: ionosphere, split: *thirds}
  - {dataset: uci, id: maternal_health_risk, split: *thirds}
  - {dataset: uci, id: splice, split: *thirds}
  - {dataset: uci, id: segment, split: *thirds}
  - {dataset: uci, id: contraceptive, split: *thirds}
  - {dataset: uci, id: vehicle, split: *thirds}
  - {dataset: uci, id: abalone, split: *thirds}
  - {dataset: uci, id: airfoil, split: *thirds}
  - {dataset: uci, id: concrete, split: *thirds}
  - {dataset: uci, id: qsar_fish_toxicity, split: *thirds}
  - {dataset: uci, id: real_estate_valuation, split: *thirds}
  - {dataset: uci, id: wine_quality, split: *thirds}
  - adult

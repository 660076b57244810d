# Sixteen real tables from UCI, of 351 to 6,497 rows. Bundled.
datasets:
  - {dataset: uci, id: german}
  - {dataset: uci, id: hypothyroid}
  - {dataset: uci, id: mammographic}
  - {dataset: uci, id: crx}
  - {dataset: uci, id: ionosphere}
  - {dataset: uci, id: maternal_health_risk}
  - {dataset: uci, id: splice}
  - {dataset: uci, id: segment}
  - {dataset: uci, id: contraceptive}
  - {dataset: uci, id: vehicle}
  - {dataset: uci, id: abalone}
  - {dataset: uci, id: airfoil}
  - {dataset: uci, id: concrete}
  - {dataset: uci, id: qsar_fish_toxicity}
  - {dataset: uci, id: real_estate_valuation}
  - {dataset: uci, id: wine_quality}

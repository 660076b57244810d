# UCI Adult: income above 50K, 48,842 rows, with UCI's own test rows. Bundled.
source: bundled
id: adult

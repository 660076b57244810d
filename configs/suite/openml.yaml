# Any OpenML suite: set suite.id to its number or alias. suite=NUMBER is short for this.
id: null

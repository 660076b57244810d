"""Which settings are best on validation rows?"""

"""Which columns hold free text, and how does it become numbers?"""

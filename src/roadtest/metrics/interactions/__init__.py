"""How near road users come to colliding: TTC, DRAC, gaps and PET between exact boxes."""

# Closed-form times for collectives, tier by tier.
name: analytical

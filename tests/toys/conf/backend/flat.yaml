name: flat

# Not supported: ASTRA-sim no longer has a Garnet front end. Choosing it says so.
name: garnet

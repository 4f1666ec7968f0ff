"""The second stage: small networks on the frozen backbone that propose boxes and look again at each."""

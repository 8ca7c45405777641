import subprocess


def self_signed(folder, name="server"):
    """The paths of a certificate for 127.0.0.1 and of its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = (
        f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name}"
        " -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        [*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key

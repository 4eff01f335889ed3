"""Synthetic invoices in the Italian and Polish syntaxes."""


def build_fatturapa_body(number="12/A", code="TD01", total="1270.80", extra=""):
    """Return a professional's fee with a pension contribution, withholding and stamp duty."""
    return f"""<FatturaElettronicaBody><DatiGenerali><DatiGeneraliDocumento>
<TipoDocumento>{code}</TipoDocumento><Divisa>EUR</Divisa><Data>2026-03-02</Data><Numero>{number}</Numero>
<DatiRitenuta><ImportoRitenuta>200.00</ImportoRitenuta></DatiRitenuta>
<DatiBollo><ImportoBollo>2.00</ImportoBollo></DatiBollo>
<DatiCassaPrevidenziale><TipoCassa>TC01</TipoCassa><ImportoContributoCassa>40.00</ImportoContributoCassa>
<AliquotaIVA>22.00</AliquotaIVA></DatiCassaPrevidenziale>
<ImportoTotaleDocumento>{total}</ImportoTotaleDocumento>
</DatiGeneraliDocumento></DatiGenerali>
<DatiBeniServizi><DettaglioLinee><Descrizione>Consulenza</Descrizione><Quantita>10.00</Quantita>
<PrezzoUnitario>100.00</PrezzoUnitario><PrezzoTotale>1000.00</PrezzoTotale><AliquotaIVA>22.00</AliquotaIVA>
</DettaglioLinee><DatiRiepilogo><AliquotaIVA>22.00</AliquotaIVA>
<ImponibileImporto>1040.00</ImponibileImporto><Imposta>228.80</Imposta></DatiRiepilogo></DatiBeniServizi>
<DatiPagamento><DettaglioPagamento><DataScadenzaPagamento>2026-04-01</DataScadenzaPagamento>
<ImportoPagamento>500.00</ImportoPagamento><IBAN>IT60X0542811101000000123456</IBAN></DettaglioPagamento>
<DettaglioPagamento><DataScadenzaPagamento>2026-05-01</DataScadenzaPagamento>
<ImportoPagamento>568.80</ImportoPagamento></DettaglioPagamento></DatiPagamento>{extra}
</FatturaElettronicaBody>"""


def build_fatturapa(*bodies):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<p:FatturaElettronica xmlns:p="http://ivaservizi.agenziaentrate.gov.it/docs/xsd/fatture/v1.2">
<FatturaElettronicaHeader><CedentePrestatore><DatiAnagrafici>
<IdFiscaleIVA><IdPaese>IT</IdPaese><IdCodice>12345670017</IdCodice></IdFiscaleIVA>
<Anagrafica><Nome>Niccolò</Nome><Cognome>Verdolini</Cognome></Anagrafica>
</DatiAnagrafici></CedentePrestatore>
<CessionarioCommittente><DatiAnagrafici>
<Anagrafica><Denominazione>Tessile Orba S.r.l.</Denominazione>
</Anagrafica></DatiAnagrafici></CessionarioCommittente></FatturaElettronicaHeader>
{"".join(bodies or [build_fatturapa_body()])}</p:FatturaElettronica>"""


KSEF_SALE = """<P_2>FV/7/2026</P_2><P_13_1>100.00</P_13_1><P_14_1>23.00</P_14_1>
<P_14_1W>98.00</P_14_1W><P_13_7>50.00</P_13_7><P_15>173.00</P_15>
<RodzajFaktury>VAT</RodzajFaktury>
<FaWiersz><P_7>Papier</P_7><P_8B>4</P_8B><P_9A>25</P_9A><P_11>100</P_11><P_12>23</P_12></FaWiersz>
<FaWiersz><P_7>Szkolenie</P_7><P_11>50</P_11><P_12>zw</P_12></FaWiersz>"""
KSEF_CORRECTION = """<P_2>FK/1/2026</P_2><P_13_1>-25.00</P_13_1><P_14_1>-5.75</P_14_1>
<P_15>-30.75</P_15><RodzajFaktury>KOR</RodzajFaktury>
<DaneFaKorygowanej><NrFaKorygowanej>FV/7/2026</NrFaKorygowanej></DaneFaKorygowanej>
<FaWiersz><P_8B>4</P_8B><P_9A>25</P_9A><P_11>100</P_11><StanPrzed>1</StanPrzed></FaWiersz>
<FaWiersz><P_8B>3</P_8B><P_9A>25</P_9A><P_11>75</P_11></FaWiersz>"""


def build_ksef(sale=KSEF_SALE, payment=""):
    return f"""<Faktura xmlns="http://crd.gov.pl/wzor/2025/06/25/13775/">
<Podmiot1><DaneIdentyfikacyjne><NIP>1234563218</NIP><Nazwa>Żuraw Papier sp. z o.o.</Nazwa>
</DaneIdentyfikacyjne></Podmiot1>
<Podmiot2><DaneIdentyfikacyjne><KodUE>DE</KodUE><NrVatUE>811111113</NrVatUE>
<Nazwa>Nordlicht GmbH</Nazwa></DaneIdentyfikacyjne></Podmiot2>
<Fa><KodWaluty>EUR</KodWaluty><P_1>2026-03-02</P_1>{sale}
<Platnosc>{payment}<TerminPlatnosci><Termin>2026-03-16</Termin></TerminPlatnosci>
<RachunekBankowy><NrRB>61109010140000071219812874</NrRB></RachunekBankowy></Platnosc></Fa></Faktura>"""
